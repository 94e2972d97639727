version: 1
defaults:
  roles: [dev]
  timeout: 10s

tools:
  git_status:
    schema:
      type: object
      properties:
        repo_path: {type: string}
      required: [repo_path]
    retry: read_only

  git_create_branch:
    schema:
      type: object
      properties:
        repo_path: {type: string}
        branch_name: {type: string, pattern: "^[a-z0-9/-]{1,60}$"}
      required: [repo_path, branch_name]
    retry: side_effecting
    limits:
      - {max: 10, every: 1h}
    rules:
      - id: agent-branches
        unless: {args.branch_name: {starts_with: agent/}}
        then: deny
        message: A branch's name must start with agent/.
