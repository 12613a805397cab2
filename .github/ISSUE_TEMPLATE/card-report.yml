name: Card report
description: Send the file that `shimforge report` wrote on your Radeon, whether or not it passed.
title: "Card report: "
body:
  - type: markdown
    attributes:
      value: |
        Run `shimforge report`, or `cargo xtask report` in a checkout. `docs/porting.md` has the
        steps from a card's name to that file. It becomes a row of `docs/cards.md`.

        If the command finds no GPU, attach the file from `shimforge doctor --report=doctor.md`.
  - type: input
    id: card
    attributes:
      label: Card
      placeholder: Radeon RX 6700 XT
    validations:
      required: true
  - type: textarea
    id: report
    attributes:
      label: Report
      description: Drag the `report-….json` file here. It is too long to paste.
    validations:
      required: true
  - type: textarea
    id: notes
    attributes:
      label: Anything else
      description: Applications that you tried, a driver reset, an overclock, or a laptop on battery.
  - type: checkboxes
    id: consent
    attributes:
      label: Publishing
      options:
        - label: I have read the file, and it may be added to the repository under its licence.
          required: true
