"""How the parameters of blocks are maximised, drawn and integrated."""
