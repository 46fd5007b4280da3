# Writes survey.json. Run it in this folder: Rscript survey.R
# The data are the 2011 Canadian National Election Study, from the package carData, and belong to
# their authors. The clusters and the other columns made here are invented.
library(survey)
library(splines)

d <- carData::CES11
levels <- sort(levels(d$education), method = "radix")
d$education <- factor(d$education, levels)
row <- seq_len(nrow(d))
d$psu <- row %% 5
d$x <- (row * 37) %% 101 / 10
d$k <- row %% 3 + (d$abortion == "Yes")
d$is_rural <- d$urban == "rural"
# These empty a stratum, and some clusters of others.
d$is_west <- d$province != "PE" & !(d$psu < 2 & d$province %in% c("NB", "NL", "NS"))
d$gappy <- ifelse(d$is_west & row %% 7 > 0, d$x, NA)
d$zeroed <- d$weight * d$is_west

# glm's covariance is that of its last step but one, so it starts again from its answer.
logistic <- function(formula, design) {
  fit <- function(...) do.call(svyglm, list(formula, design, family = quasibinomial(), ...))
  suppressWarnings(fit(start = coef(fit(epsilon = 1e-12)), epsilon = 1e-14))
}
# By default, summary takes the number of slopes off the degrees of freedom.
tested <- function(m) summary(m, df.resid = degf(m$survey.design))$coefficients
whole <- function(d) svydesign(~psu, strata = ~province, weights = ~weight, data = d, nest = TRUE)
by_row <- svydesign(~1, strata = ~province, weights = ~weight, data = d)
usual <- abortion ~ importance + gender + education
small <- abortion ~ gender + x
models <- list(
  weights = logistic(usual, svydesign(~1, weights = ~weight, data = d)),
  whole = logistic(usual, whole(d)),
  subset_of_rows = logistic(usual, subset(by_row, is_rural)),
  subset_of_clusters = logistic(small, subset(whole(d), is_west)),
  missing = logistic(abortion ~ gender + gappy, whole(d)),
  missing_rows = logistic(abortion ~ gender + gappy, by_row),
  zeros = logistic(small, whole(transform(d, weight = zeroed))),
  no_strata = logistic(small, svydesign(~province, weights = ~weight, data = d)),
  no_weights = logistic(small, svydesign(~psu, strata = ~province, probs = ~1, data = d, nest = TRUE)),
  counts = logistic(cbind(k, 3 - k) ~ gender + importance, by_row),
  curves = logistic(abortion ~ ns(x, 3) + offset(psu), whole(d))
)
answers <- list(tables = lapply(models, tested))

design <- subset(whole(d), is_west)
m <- logistic(abortion ~ importance + gender + x, design)
df <- degf(design)
test <- function(terms) with(regTermTest(m, terms, df = df), c(Ftest, df, ddf, p))
ends <- function(estimate, error) c(estimate + qt(c(0.05, 0.95), df) * c(error))
risk <- function(b, gender) {
  X <- model.matrix(m)
  X[, "genderMale"] <- gender
  weighted.mean(plogis(X %*% b), weights(design))
}
delta <- function(f) {
  J <- numDeriv::grad(f, coef(m))
  c(f(coef(m)), sqrt(J %*% vcov(m) %*% J))
}
sum <- svycontrast(m, c(importancevery = 1, importancesomewhat = -1))
link <- predict(m, d[1, ])
log_odds <- delta(function(b) qlogis(risk(b, 1)))
effect <- delta(function(b) risk(b, 1) - risk(b, 0))
answers$derived <- list(
  covariance = vcov(m),
  intervals = confint(m, level = 0.9, ddf = df),
  wald = rbind(test(~importance), test(~gender), test(~x)),
  joint = test(~ gender + x),
  contrast = c(coef(sum), SE(sum), ends(coef(sum), SE(sum))),
  prediction = plogis(ends(coef(link), SE(link))),
  margin = c(delta(function(b) risk(b, 1)), plogis(ends(log_odds[1], log_odds[2]))),
  effect = c(effect, ends(effect[1], effect[2])),
  leverage = head(hatvalues(m)),
  vif = car::vif(m)[, "GVIF"]
)

# With one factor, a softmax's coefficients are log ratios of estimated totals.
totals <- svytotal(~ interaction(importance, gender), design)
logs <- function(t) {
  odds <- log(matrix(t, 4)[-1, ] / rep(t[c(1, 5)], each = 3))
  c(rbind(odds[, 1], odds[, 2] - odds[, 1]))
}
J <- numDeriv::jacobian(logs, coef(totals))
answers$classes <- list(estimate = logs(coef(totals)), covariance = J %*% vcov(totals) %*% t(J))

fits <- lapply(1:4, function(i) {
  d$gappy <- ifelse(is.na(d$gappy), (row * i) %% 11, d$gappy)
  logistic(abortion ~ gender + gappy, whole(d))
})
pooled <- mitools::MIcombine(fits)
answers$pool <- cbind(coef(pooled), sqrt(diag(vcov(pooled))))

plain <- function(x) if (is.list(x)) lapply(x, plain) else unname(x)
jsonlite::write_json(plain(answers), "survey.json", digits = I(12), auto_unbox = TRUE, pretty = TRUE)
