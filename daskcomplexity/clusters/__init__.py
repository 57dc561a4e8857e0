"""Where tasks run: a local cluster, an existing scheduler or a job queue, and the checks that it can do the job."""
