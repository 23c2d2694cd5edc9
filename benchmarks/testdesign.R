# CPU milliseconds an item of TestDesign's Shadow(), at its default gap, with each solver found.
# Arguments: the problem's folder, the number of examinees, the exposure method, solvers to skip.
arguments <- commandArgs(TRUE)
suppressMessages(library(TestDesign))
file <- function(name) file.path(arguments[1], paste0(name, ".csv"))
pool <- loadItemPool(file("itempool"))
items <- loadItemAttrib(file("itemattrib"), pool)
stimuli <- if (file.exists(file("stimattrib"))) loadStAttrib(file("stimattrib"), items)
rules <- loadConstraints(file("constraints"), pool, items, stimuli)
packages <- c(LPSOLVE = "lpSolve", RSYMPHONY = "Rsymphony", RGLPK = "Rglpk", HIGHS = "highs")
for (solver in setdiff(names(packages), arguments[-(1:3)])) {
  if (!requireNamespace(packages[[solver]], quietly = TRUE)) next
  config <- createShadowTestConfig(
    MIP = list(solver = solver), exposure_control = list(method = arguments[3])
  )
  run <- function(count) {
    set.seed(1)
    theta <- rnorm(count)
    sum(system.time(capture.output(invisible(Shadow(config, rules, true_theta = theta))))[1:2])
  }
  # The first run warms R up. Taking a one-examinee run from a longer one leaves out the set-up.
  run(1)
  count <- as.integer(arguments[2])
  seconds <- run(count + 1) - run(1)
  cat("result", solver, 1000 * seconds / count / rules@test_length, "\n")
}
