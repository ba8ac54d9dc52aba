"""The matrix as an operator: dense, sparse, masked or sharded."""
