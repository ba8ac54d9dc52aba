# Writes objects.rda and counts.rds, which tests/files/test_other_formats.py reads.
suppressMessages({library(Matrix); library(igraph); library(slam)})
counts <- matrix(c(1L, 0L, 4L, 0L, 0L, 3L, 0L, 0L, 2L, 0L, 0L, 5L), 4,
                 dimnames = list(c("w", "x", "y", "forêt"), c("a", "b", "c")))
saveRDS(counts, "counts.rds")
gaps <- counts
gaps[1, 1] <- NA
links <- crossprod(counts)
graph <- graph_from_adjacency_matrix(links, "undirected", weighted = TRUE, diag = FALSE)
V(graph)$side <- c("p", "p", "q")
kinds <- list(
  bare = unname(counts), gaps = gaps, real_gaps = gaps / 1, bare_gaps = unname(gaps),
  logical = counts > 0, table = as.table(counts), frame = as.data.frame(counts),
  columns_only = `rownames<-`(counts, NULL),
  by_column = Matrix(counts, sparse = TRUE), dense = Matrix(counts / 1, sparse = FALSE),
  by_row = as(Matrix(counts, sparse = TRUE), "RsparseMatrix"),
  triplets = as(Matrix(counts, sparse = TRUE), "TsparseMatrix"),
  pattern = as(Matrix(counts, sparse = TRUE), "nMatrix"), slam = as.simple_triplet_matrix(counts),
  symmetric = Matrix(links, sparse = TRUE), graph = graph,
  survey = data.frame(n = c(1.5, NA, 3), wet = c(TRUE, NA, FALSE), day = as.Date("2020-01-01") + 0:2,
                      size = ordered(c("low", NA, "high"), c("low", "mid", "high"))),
  twice = data.frame(a = 1:2, a = 3:4, check.names = FALSE),
  edges = data.frame(from = c("a", "b"), to = c("b", "c"))
)
type <- factor(c("p", "p", "q", "q"))
save(kinds, type, file = "objects.rda", compress = "xz")
