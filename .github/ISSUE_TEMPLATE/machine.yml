name: A fault, or a report from a machine
description: Hone fails, is wrong or is slow on your hardware, or you have tested it there.
body:
  - type: markdown
    attributes:
      value: |
        Please close other programs and run this. It takes up to ten minutes and downloads nothing.

        ```sh
        hone doctor --full --time-limit 600 --output hone-doctor.tar.gz
        ```

        If it or your machine stops, run it again: it goes on from there. The archive names no user, machine or folder,
        and `summary.txt` in it is for you to read too.
  - type: textarea
    id: archive
    attributes:
      label: The archive
      description: Drag hone-doctor.tar.gz here. If there is none, paste what the command printed.
    validations:
      required: true
  - type: textarea
    id: fault
    attributes:
      label: What went wrong
      description: The command, the model, what you expected and what happened. Leave it empty if all was well.
