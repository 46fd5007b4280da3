# Cross-validates a multinomial lasso at glmnet's defaults, and prints the seconds it took.
suppressMessages(library(glmnet))
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- factor(read("y"))
X <- matrix(read("X"), nrow = length(y))

set.seed(0)
warm_up <- cv.glmnet(X[, 1:2], y, family = "multinomial", nlambda = 3, nfolds = 3)
time <- system.time(fit <- cv.glmnet(X, y, family = "multinomial"))

writeBin(as.vector(predict(fit, X, s = "lambda.min")), "activations")
cat(time[["user.self"]] + time[["sys.self"]])
