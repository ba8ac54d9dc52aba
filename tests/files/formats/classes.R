# Writes classes.rda, which tests/files/test_other_formats.py reads.
suppressMessages({library(Matrix); library(bit64)})
large <- data.frame(a = as.integer64(c("1099511627777", NA, "-3")), b = c(1, 2, 4),
                    row.names = c(17L, 4L, 230L))
large_matrix <- as.integer64(c(1, 2, 3, 2^40))
dim(large_matrix) <- c(2, 2)
crossed <- table(c("n", "n", "s", "s"), c("ash", "elm", "elm", "oak"))
with_margins <- addmargins(crossed)
distances <- dist(c(a = 0, b = 1, c = 3))
dense_symmetric <- Matrix(as.matrix(distances), sparse = FALSE)
twice <- new("ngTMatrix", i = c(0L, 0L, 1L), j = c(0L, 0L, 1L), Dim = c(2L, 2L))
nested <- data.frame(x = c(1.5, 2.5), wet = c(TRUE, FALSE), notes = I(list(1:2, "a")))
save(list = ls(), file = "classes.rda", compress = "xz")
