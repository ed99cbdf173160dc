- id: ppl-compile
  name: ppl-compile
  description: Checks changed policies, firewalls and flow tables, and every file that includes or binds one.
  entry: ppl-compile check --changed
  language: python
  types: [text]
  require_serial: true
