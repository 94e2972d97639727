# For mcp-server-filesystem. A reader lists and reads; an editor also writes, edits and moves.
#
#   callgate serve --policy policies/filesystem --role editor --store sqlite:///callgate.db \
#     -- mcp-server-filesystem .
#
# The server keeps calls inside the folders that it is given. This policy keeps them off the secrets in those folders.
# It judges names and never reads the disk, so it cannot tell that a symbolic link leads to a secret.
version: 1

roles:
  reader: {}
  editor: {includes: [reader]}

session: {max_calls: 5000, every: 1h, max_failures: 10}

# Results are not redacted: a model that wrote a redacted file back would destroy what was hidden.
defaults:
  roles: [reader]
  retry: read_only
  timeout: 30s
  # Every new write starts the count again. Going back to earlier content does not, so there is room for that.
  repeat: {max: 20, within: 10m, reset: true}
  audit: {show: [args.path]}

# Names are matched in any case and in every part of a path, so `.ENV`, `.env/.` and `a/../.git/config` are caught,
# as are the spellings that Windows folds together (`.env.`, `.env::$DATA`). Add your own names to the first list.
x-secret: &secret
  ignore_case: true
  matches: "(^|[/\\\\: ])(\
    [.]git|[.]git-credentials|[.]gitconfig|\
    [^/\\\\]*[.]env|[.]envrc|[.]netrc|[.]npmrc|[.]pypirc|[.]pgpass|\
    [.]ssh|[.]gnupg|[.]aws|[.]azure|[.]kube|[.]docker|\
    id_(rsa|dsa|ecdsa|ed25519)[^/\\\\]*|\
    [^/\\\\]*[.](pem|key|p12|pfx|ppk|jks|keystore|kdbx|tfstate)([.](bak|backup|old|orig))?|\
    (credentials|secrets?)[.](json|ya?ml|toml)\
    )[.~]*([/\\\\: ]|$)"
x-env-variant: &env-variant {ignore_case: true, matches: '(^|[/\\: ])[.]env[._-]'}  # .env.local, .env.production
# Other ways to spell those: a Windows short name (GIT~1), a control character, or a dot file with an invisible
# character, which some disks drop.
x-disguised: &disguised {matches: '\w~[0-9]([./\\]|$)|\p{Cc}|(^|[/\\])([.][^/\\]*\p{Cf}|\p{Cf}+[.])'}
x-env-template: &env-template {matches: '^(.*[/\\])?[.]env[.](example|sample|template)$'}
# Files that a shell, an editor, git, a CI service or an agent's host runs or obeys without being asked.
x-runs-later: &runs-later
  ignore_case: true
  matches: "(^|[/\\\\])(\
    [.]github|[.]gitlab-ci[.]yml|[.]circleci|Jenkinsfile|\
    [.]githooks|[.]husky|[.]pre-commit-config[.]yaml|[.]gitmodules|[.]gitattributes|\
    [.]vscode|[.]idea|[.]devcontainer|[.]claude|[.]cursor|[.]?mcp[.]json|\
    [.](bashrc|bash_profile|profile|zshrc|zshenv|zprofile)\
    )[. ]*([/\\\\:]|$)"

x-arguments:
  - &path {type: string, minLength: 1, maxLength: 4096}
  - &lines {type: integer, minimum: 1}
  - &excluded {type: array, maxItems: 100, items: {type: string, maxLength: 256}, description: Globs to leave out.}

tools:
  list_allowed_directories:
    description: Name the folders that can be reached.
    schema:
      type: object
      properties: {}
    audit: {}

  list_directory:
    description: List the files and folders in a folder.
    schema:
      type: object
      properties:
        path: *path
      required: [path]

  list_directory_with_sizes:
    description: List a folder, with the size of each file.
    schema:
      type: object
      properties:
        path: *path
        sortBy: {type: string, enum: [name, size], default: name}
      required: [path]

  directory_tree:
    description: List everything below a folder, as JSON.
    schema:
      type: object
      properties:
        path: *path
        excludePatterns: *excluded
      required: [path]

  search_files:
    description: Find files below a folder by name. Their contents are not searched.
    schema:
      type: object
      properties:
        path: *path
        pattern: {type: string, minLength: 1, maxLength: 256, description: 'A glob, such as **/*.py.'}
        excludePatterns: *excluded
      required: [path, pattern]

  get_file_info:
    description: Give the size, times and permissions of a file or folder.
    schema:
      type: object
      properties:
        path: *path
      required: [path]

  read_text_file:
    description: Read a text file, or its first or last lines.
    schema: &read-text
      type: object
      properties:
        path: *path
        head: {<<: *lines, description: Only this many lines from the start.}
        tail: {<<: *lines, description: Only this many lines from the end.}
      required: [path]

  read_file:
    description: The older name of read_text_file.
    schema: *read-text

  read_media_file:
    description: Read an image or a sound.
    schema:
      type: object
      properties:
        path: *path
      required: [path]

  read_multiple_files:
    description: Read several text files at once.
    schema:
      type: object
      properties:
        paths: {type: array, minItems: 1, maxItems: 100, items: *path}
      required: [paths]
    audit: {show: [args.paths]}
    rules:
      - id: secret-among-files
        when:
          any:
            - args.paths: {some: *secret}
            - args.paths: {some: *env-variant}
            - args.paths: {some: *disguised}
        then: deny
        message: One of those holds secrets or git's own files. Read a template such as .env.example on its own.

  create_directory:
    description: Make a folder, and any that are missing above it.
    schema:
      type: object
      properties:
        path: *path
      required: [path]
    roles: [editor]
    retry: idempotent

  write_file:
    description: Make a file, or replace all of its content.
    schema:
      type: object
      properties:
        path: *path
        content: {type: string}
      required: [path, content]
    roles: [editor]
    retry: idempotent

  edit_file:
    description: Replace passages in a text file, and show the difference.
    schema:
      type: object
      properties:
        path: *path
        edits:
          type: array
          minItems: 1
          maxItems: 200
          items:
            type: object
            properties:
              oldText: {type: string, description: The passage as it stands.}
              newText: {type: string, description: What takes its place.}
            required: [oldText, newText]
        dryRun: {type: boolean, default: false, description: Show the difference and change nothing.}
      required: [path, edits]
    roles: [editor]
    # An edit can apply twice, so it is never retried. After a lost answer, it waits a minute.
    retry: {class: side_effecting, unknown_for: 1m}
    limits:
      # Edits that are all different, and never end, stop to ask.
      - {id: edits-per-file, max: 600, every: 1h, per: args.path, then: approve}

  move_file:
    description: Move or rename a file or folder, once the user confirms.
    schema:
      type: object
      properties:
        source: *path
        destination: *path
      required: [source, destination]
    roles: [editor]
    retry: {class: side_effecting, unknown_for: 1m}
    audit: {show: [args.source, args.destination]}
    rules:
      # Otherwise a secret could be renamed and then read, or a script moved in among the hooks.
      - id: move-secret
        when:
          any:
            - args.source: *secret
            - args.source: *env-variant
            - args.source: *disguised
            - args.destination: *secret
            - args.destination: *env-variant
            - args.destination: *disguised
        then: deny
        message: That path holds secrets or git's own files. Do not try another way to it.
      - id: confirm-move
        then: approve
        message: A move takes a file, or a whole folder, away from where it is.

rules:
  - id: secret
    tools: &one-path {except: [list_allowed_directories, read_multiple_files, move_file]}
    when: {any: [{args.path: *secret}, {args.path: *disguised}]}
    then: deny
    message: That path holds secrets or git's own files. Do not try another way to it.
  - id: env-variant
    tools: *one-path
    when: {args.path: *env-variant}
    unless: {args.path: *env-template}
    then: deny
    message: That path holds secrets or git's own files. Do not try another way to it.
  - id: runs-later
    tools: [write_file, edit_file]
    when: {args.path: *runs-later}
    then: approve
    message: This file can make other programs run commands.

limits:
  # A runaway rewrite of a whole tree stops to ask.
  - {id: file-writes, tools: [write_file, edit_file], max: 1000, every: 1h, then: approve}
