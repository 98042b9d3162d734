"""The reporter: a process beside the job that reads its journals, warns, and gives the verdict."""
