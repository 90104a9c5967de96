# Evaluates each line of standard input, and replies on standard error. Printed output goes to standard output.
options(warn = -1)

read_swallows <- function(path, row_count, levels, string_columns) {
  connection <- file(path, "rb")
  on.exit(close(connection))
  columns <- lapply(levels, function(labels) {
    values <- readBin(connection, "double", row_count)
    if (is.null(labels)) values else structure(as.integer(values) + 1L, levels = labels, class = "factor")
  })
  columns[string_columns] <- lapply(columns[string_columns], as.character)
  columns$pas <- as.integer(columns$pas)
  list2DF(columns)
}

copy_frame <- function(frame) list2DF(lapply(frame, function(column) column[seq_along(column)]))

# Sys.time() resolves microseconds, where proc.time() rounds to milliseconds.
time_expression <- function(code) {
  start <- Sys.time()
  value <- eval(code, globalenv())
  end <- Sys.time()
  assign("result", value, globalenv())
  as.numeric(end) - as.numeric(start)
}

local({
  input <- file("stdin", "r")
  while (length(line <- readLines(input, 1))) {
    reply <- tryCatch(
      c("ok", sprintf("%.17g", as.numeric(eval(str2expression(line), globalenv())))),
      error = function(error) c("error", gsub("\\s+", " ", conditionMessage(error)))
    )
    cat("\n@reply", reply, "\n", file = stderr())
  }
})
