# The caret half of caret_models.py. Writes the values, the folds and caret's results to the given directory.
suppressMessages({
  library(ALL)
  library(caret)
  library(limma)
})
directory <- commandArgs(trailingOnly = TRUE)[1]
write_table <- function(table, name) write.csv(table, file.path(directory, name), row.names = FALSE)

data(ALL)
sample_mask <- grepl("^B", ALL$BT) & ALL$mol.biol %in% c("NEG", "BCR/ABL", "ALL1/AF4")
y <- factor(make.names(ALL$mol.biol[sample_mask]))
ranked <- eBayes(lmFit(exprs(ALL)[, sample_mask], model.matrix(~y)))[, -1]
x <- scale(t(exprs(ALL)[order(-ranked$F)[1:825], sample_mask]))
colnames(x) <- make.names(colnames(x))

# Up-sampling is done here, as repeated row numbers, so that both tools train on the very same rows.
set.seed(1)
held_out <- createFolds(y, 10)
training <- lapply(held_out, function(test) upSample(data.frame(row = seq_along(y)[-test]), y[-test])$row)
write_table(data.frame(class = as.integer(y) - 1, x), "values.csv")
write_table(stack(training), "training.csv")

control <- trainControl("cv", index = training, indexOut = held_out, classProbs = TRUE, savePredictions = "all")
methods <- list(
  svm = list(method = "svmRadial"),
  random_forest = list(method = "rf"),
  gbm = list(method = "gbm", verbose = FALSE),
  elastic_net = list(method = "glmnet"),
  logistic = list(method = "multinom", trace = FALSE, MaxNWts = 10000)
)
results <- lapply(names(methods), function(name) {
  fit <- suppressWarnings(do.call(train, c(list(x, y, trControl = control), methods[[name]])))
  get_cpu_seconds <- function(time) time[["user.self"]] + time[["sys.self"]]
  accuracies <- tapply(fit$pred$pred == fit$pred$obs, fit$pred[names(fit$bestTune)], mean)
  seconds <- get_cpu_seconds(fit$times$everything) - get_cpu_seconds(fit$times$final)
  data.frame(model = name, seconds = seconds, best = max(accuracies), mean = mean(accuracies))
})
write_table(do.call(rbind, results), "caret.csv")
