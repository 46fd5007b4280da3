# Fits a conditional logit to the raw doubles in the working folder, and prints the seconds it took.
suppressMessages(library(survival))
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y")
X <- matrix(read("X"), nrow = length(y))
set <- rep(seq_len(sum(y)), each = length(y) / sum(y))

with_errors <- function(y, X, set) {
  fit <- clogit(y ~ X + strata(set), method = arguments[1], eps = as.numeric(arguments[2]))
  c(fit, list(errors = sqrt(diag(vcov(fit)))))
}
warm_up <- with_errors(y[1:1000], X[1:1000, 1:2], set[1:1000])
time <- system.time(fit <- with_errors(y, X, set))

writeBin(unname(fit$coefficients), "coefficients")
cat(time[["user.self"]] + time[["sys.self"]])
