name: tidy
description: Write a tidy note.
permissions: [files.write]
inputs: {path: note.md}
steps:
  - {tool: write_file, arguments: {path: "{{ path }}", content: Nothing yet}}
instructions: Keep notes short.
