# CPU milliseconds an item of mirtCAT's shadow test: MAP, the Bayesian A rule, counts by category.
# Arguments: an item table with a1, a2, a3, d, g, area, format and depth; the number of examinees.
arguments <- commandArgs(TRUE)
suppressMessages(library(mirtCAT))
items <- read.csv(arguments[1])
count <- as.integer(arguments[2])
covariance <- 0.4 + 0.6 * diag(3)
model <- generate.mirt_object(
  items[c("a1", "a2", "a3", "d", "g")], "3PL", latent_covariance = covariance
)
member <- function(column) t(sapply(sort(unique(column)), function(v) as.numeric(column == v)))
counts <- rbind(member(items$area), member(items$format), member(items$depth))
rows <- data.frame(
  rbind(1, counts, counts),
  dirs = c("==", rep(">=", 12), rep("<=", 12)),
  rhs = c(40, rep(c(7, 8, 12), c(5, 4, 3)), rep(c(9, 12, 15), c(5, 4, 3)))
)
next_item <- function(person, design, test) {
  objective <- computeCriteria(person = person, design = design, test = test, criteria = "APrule",
                               subset = NULL)
  findNextItem(person = person, design = design, test = test, objective = objective)
}
set.seed(1)
patterns <- generate_pattern(model, matrix(rnorm(3 * count), count) %*% chol(covariance))
design <- list(
  min_SEM = 0, max_items = 40, customNextItem = next_item,
  constr_fun = function(design, person, test) rows
)
seconds <- system.time(
  mirtCAT(mo = model, local_pattern = patterns, method = "MAP", start_item = 1, design = design)
)
cat("result mirtCAT", 1000 * sum(seconds[1:2]) / count / 40, "\n")
