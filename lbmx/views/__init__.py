"""What the plots and the report show, as arrays. Nothing here imports matplotlib."""
