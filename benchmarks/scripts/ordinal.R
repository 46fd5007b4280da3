# Fits proportional odds to the raw doubles in the working folder, and prints the seconds it took.
suppressMessages(library(ordinal))
tolerance <- as.numeric(commandArgs(trailingOnly = TRUE))
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- ordered(read("y"))
X <- cbind("(Intercept)" = 1, matrix(read("X"), nrow = length(y)))
colnames(X)[-1] <- paste0("x", seq_len(ncol(X) - 1))

# clm.fit is clm without the formula. Its gradient is a sum, not a mean.
with_errors <- function(y, X) {
  control <- clm.control(gradTol = tolerance * length(y), relTol = 1, convergence = "silent")
  fit <- clm.fit(y, X, control = control)
  c(fit, list(errors = sqrt(diag(solve(fit$Hessian)))))
}
warm_up <- with_errors(y[1:1000], X[1:1000, 1:3])
time <- system.time(fit <- with_errors(y, X))

writeBin(unname(c(fit$alpha, fit$beta)), "coefficients")
cat(time[["user.self"]] + time[["sys.self"]])
