# Fits a lasso path to the raw doubles in the working folder, and prints the seconds it took.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- factor(read("y"))
X <- matrix(read("X"), nrow = length(y))
lambda <- read("lambda")

path <- function(X, y, lambda) {
  glmnet(X, y, family = if (nlevels(y) == 2) "binomial" else "multinomial", lambda = lambda,
         standardize = FALSE, type.logistic = arguments[1], thresh = as.numeric(arguments[2]),
         maxit = 1e8)
}
warm_up <- path(X[, 1:2], y, lambda[1:2])
time <- system.time(fit <- path(X, y, lambda))

by_class <- if (nlevels(y) == 2) list(coef(fit)) else coef(fit)
writeBin(unlist(lapply(by_class, as.vector), use.names = FALSE), "coefficients")
cat(time[["user.self"]] + time[["sys.self"]])
