# A sweep's jobs side by side: one a GPU, or one a core.
defaults:
  - joblib

batch_size: 1  # or joblib queues several jobs behind one worker after some that end quickly
pre_dispatch: n_jobs
