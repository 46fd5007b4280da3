# Writes contrasts.json. Run it in this folder: Rscript contrasts.R
# The data are those of the packages MASS, carData and mice, and belong to their authors.
library(nnet)
library(numDeriv)
library(sandwich)

errors <- function(f, b, V) {
  J <- jacobian(f, b)
  sqrt(diag(J %*% V %*% t(J)))
}
# glm's covariance is that of its last step but one, so it starts again from its answer.
logistic <- function(formula, rows) {
  start <- coef(glm(formula, binomial, rows))
  do.call(glm, list(formula, binomial, rows, start = start, epsilon = 1e-14))
}
answers <- list()

# Two classes.
d <- carData::Arrests
m <- logistic(released ~ colour * age + employed + citizen + checks, d)
small <- logistic(released ~ colour + age, d)
risk <- function(b, rows) mean(plogis(model.matrix(delete.response(terms(m)), rows) %*% b))
set <- function(rows, ...) {
  values <- list(...)
  for (name in names(values)) rows[[name]][] <- values[[name]]
  rows
}
risks <- function(b) sapply(levels(d$colour), function(l) risk(b, set(d, colour = l, age = 30)))
ratio <- function(b) log(risk(b, set(d, colour = "White")) / risk(b, set(d, colour = "Black")))
L <- as.numeric(names(coef(m)) == "colourWhite") + 30 * (names(coef(m)) == "colourWhite:age")
tests <- car::Anova(m, test = "Wald")
answers$arrests <- list(
  covariance = vcov(m),
  contrast = c(L %*% coef(m), sqrt(L %*% vcov(m) %*% L)),
  odds_ratio = exp(10 * c(coef(m)["checks"], confint.default(m)["checks", ])),
  wald = as.matrix(tests[c("Chisq", "Df", "Pr(>Chisq)")]),
  robust_wald = car::Anova(m, test = "Wald", vcov. = vcovHC(m, "HC3"))$Chisq,
  margins = cbind(risks(coef(m)), errors(risks, coef(m), vcov(m))),
  ratio = exp(ratio(coef(m)) + c(0, -1, 1) * qnorm(0.975) * errors(ratio, coef(m), vcov(m))),
  compare = c(AIC(m), BIC(m), unlist(anova(small, m, test = "Chisq")[2, c(4, 3, 5)]))
)

m <- logistic(type ~ npreg + glu + bmi + ped + age, MASS::Pima.tr)
answers$pima <- list(HC1 = vcovHC(m, "HC1"), HC3 = vcovHC(m, "HC3"))

# Three classes.
d <- carData::Womenlf
m <- multinom(partic ~ hincome * children + region, d, reltol = 1e-16, maxit = 1000, Hess = TRUE)
b <- c(t(coef(m)))
V <- vcov(m)
chances <- function(b, rows) {
  E <- exp(cbind(0, model.matrix(~ hincome * children + region, rows) %*% matrix(b, ncol = 2)))
  E / rowSums(E)
}
mean_at <- function(b, rows, ...) colMeans(chances(b, set(rows, ...)))
groups <- split(d, d$children)
margins <- function(b) unlist(lapply(c(10, 30), function(x) lapply(groups, mean_at, b = b, hincome = x)))
ratios <- function(b) log(mean_at(b, d, children = "present") / mean_at(b, d, children = "absent"))
L <- rbind(
  (rownames(V) == "parttime:childrenpresent") - (rownames(V) == "not.work:childrenpresent"),
  (rownames(V) == "not.work:hincome") + (rownames(V) == "not.work:hincome:childrenpresent")
)
# sandwich has no methods for multinom. Each row's score and information are numerical here.
row_loss <- function(i) {
  x <- model.matrix(m)[i, ]
  function(b) {
    a <- c(0, x %*% matrix(b, ncol = 2))
    log(sum(exp(a))) - a[as.integer(d$partic[i])]
  }
}
scores <- sapply(seq_len(nrow(d)), function(i) grad(row_loss(i), b))
steps <- sapply(seq_len(nrow(d)), function(i) solve(m$Hessian - hessian(row_loss(i), b), scores[, i]))
answers$women <- list(
  contrasts = cbind(L %*% b, sqrt(diag(L %*% V %*% t(L)))),
  joint = c(t(L %*% b) %*% solve(L %*% V %*% t(L), L %*% b)),
  region = car::linearHypothesis(m, diag(16)[grep("region", rownames(V)), ], coef. = b, vcov. = V)$Chisq[2],
  margins = cbind(margins(b), errors(margins, b, V)),
  log_ratios = cbind(ratios(b), errors(ratios, b, V)),
  HC1 = sqrt(diag(V %*% tcrossprod(scores) %*% V) * nrow(d) / (nrow(d) - length(b))),
  HC3 = sqrt(rowSums(steps^2))
)

# Five imputations, in each of which a gap takes the value of some observed row.
impute <- function(rows, k) {
  for (name in names(rows)) {
    gaps <- is.na(rows[[name]])
    seen <- rows[[name]][!gaps]
    rows[[name]][gaps] <- seen[(k * seq_len(sum(gaps)) + k) %% length(seen) + 1]
  }
  rows
}
pooled <- function(fits) {
  p <- mice::pool(mice::as.mira(fits))
  s <- summary(p, conf.int = TRUE, conf.level = 0.9)
  cbind(as.matrix(s[c("estimate", "std.error", "statistic", "p.value", "5 %", "95 %", "df")]), p$pooled$fmi)
}
tables <- lapply(1:5, impute, rows = MASS::Pima.tr2)
answers$pool <- pooled(lapply(tables, logistic, formula = type ~ bp + skin + bmi))
tables <- lapply(1:5, impute, rows = MASS::survey)
answers$pool_classes <- pooled(lapply(tables, function(d) {
  multinom(Exer ~ Pulse + Height, d, reltol = 1e-16, maxit = 1000, Hess = TRUE, model = TRUE)
}))

plain <- function(x) if (is.list(x)) lapply(x, plain) else unname(x)
jsonlite::write_json(plain(answers), "contrasts.json", digits = I(12), auto_unbox = TRUE, pretty = TRUE)
