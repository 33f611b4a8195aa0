// If this Node is Turborepo's launcher: every task runs, sees our variables and is not cached.
// Nor is it stored, since a run of a few tests would then stand in for the user's next full one.
if (globalThis.Deno || globalThis.Bun) return

const fs = require('fs')
const path = require('path')

const OTHER_COMMANDS =
  /^(bin|boundaries|completion|daemon|gen|generate|info|link|login|logout|ls|prune|query|scan|telemetry|unlink|watch|-h|--help|--version)$/
const OVERRULED =
  /^--(force|no-cache|cache|remote-only|remote-cache-read-only|env-mode|continue|affected)(=|$)/
const VALUE =
  /^(true|false|strict|loose|infer|never|always|dependencies-successful|(local|remote):.*)$/

const [, launcher = '', ...given] = process.argv
if (path.basename(launcher) === 'turbo' && given.length > 0 && !OTHER_COMMANDS.test(given[0])) {
  const manifest = path.join(fs.realpathSync(launcher), '..', '..', 'package.json')
  const { name, version } = fs.existsSync(manifest) ? require(manifest) : {}
  if (name === 'turbo') {
    const end = given.includes('--') ? given.indexOf('--') : given.length
    const kept = given
      .slice(0, end)
      .filter((word, index) => !OVERRULED.test(VALUE.test(word) ? given[index - 1] : word))
    const noCache = /^(1|2\.[0-2])\./.test(version)
      ? ['--force', '--no-cache']
      : ['--cache=local:,remote:']
    const ours = [...noCache, '--env-mode=loose', '--continue']
    process.argv.splice(2, end, ...kept, ...ours)
    for (const variable of ['FORCE', 'CACHE', 'REMOTE_ONLY', 'REMOTE_CACHE_READ_ONLY']) {
      delete process.env[`TURBO_${variable}`]
    }
  }
}
