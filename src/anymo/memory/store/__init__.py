"""How memory is kept: the log's view, its writer and its files. All of memory's SQL is here."""
