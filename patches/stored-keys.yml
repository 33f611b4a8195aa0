# Lets the headless app read the keys that `dsh` has stored, which it otherwise ignores.
- {id: credentials, disabled: false, config: {watch: false}}
