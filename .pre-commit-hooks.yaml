# Each takes a path in `args`. They run on every commit, since pre-commit's file filters miss deletions.
- id: callgate-check
  name: callgate check
  description: Report a policy's errors and likely mistakes.
  entry: callgate check
  language: python
  pass_filenames: false
  always_run: true
  verbose: true

- id: callgate-test
  name: callgate test
  description: Run a policy's tests.
  entry: callgate test
  language: python
  pass_filenames: false
  always_run: true

- id: callgate-diff
  name: callgate diff
  description: Show what this commit changes in what a policy allows.
  entry: callgate diff --base HEAD
  language: python
  pass_filenames: false
  always_run: true
  verbose: true
