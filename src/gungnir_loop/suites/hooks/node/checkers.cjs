// In a narrowed run, a script of ours says for each linter whether to pass over it.
// A package's script that would start nothing else is passed over too, which spares its manager.
const { spawnSync } = require('child_process')
const fs = require('fs')
const path = require('path')

const MANAGER = /^(npm|npm-cli|pnpm|yarn)$/
// Without `run`, any other word may be a command of the manager's own.
const SURELY_A_SCRIPT = /^\w[\w-]*:|lint|type/
const WORD = /"[^"$`\\]*"|'[^']*'|[\w@%+=:,./*{}-]+/g
const DEEPEST_SCRIPT = 5

const decider = (name) => path.join(__dirname, '..', 'checkers', name)

function skipsChecker(name, program, words) {
  if (!fs.existsSync(decider(name))) return false
  return spawnSync('bash', [decider(name), program, ...words], { stdio: 'inherit' }).status === 0
}

/** Returns the steps of the script that these arguments name, or null if they may do more. */
function stepsOfScript(manager, words, scripts) {
  const isRun = words.length === 2 && words[0] === 'run'
  const isBare = words.length === 1 && !manager.startsWith('npm') && SURELY_A_SCRIPT.test(words[0])
  const name = words[words.length - 1]
  if (!(isRun || isBare) || typeof scripts[name] !== 'string') return null
  if (scripts[`pre${name}`] || scripts[`post${name}`]) return null
  const steps = scripts[name].split('&&').map((step) => step.trim())
  const unquoted = (word) => word.replace(/^["']|["']$/g, '')
  const wordsOf = (step) => step.match(WORD) || []
  const isPlain = (step) => step && wordsOf(step).join(' ') === step.replace(/ +/g, ' ')
  return steps.every(isPlain) ? steps.map((step) => wordsOf(step).map(unquoted)) : null
}

function skipsScript(manager, words, scripts, depth = 0) {
  const steps = depth < DEEPEST_SCRIPT ? stepsOfScript(manager, words, scripts) : null
  const skipsStep = ([name, ...rest]) => {
    if (MANAGER.test(name)) return skipsScript(name, rest, scripts, depth + 1)
    const program = path.resolve('node_modules', '.bin', name)
    return /^\w[\w-]*$/.test(name) && fs.existsSync(program) && skipsChecker(name, program, rest)
  }
  return steps !== null && steps.every(skipsStep)
}

function packageScripts() {
  try {
    return JSON.parse(fs.readFileSync('package.json', 'utf8')).scripts || {}
  } catch {
    return {}
  }
}

/** Tells whether this process, whose real path is `program`, is to end at once with status 0. */
exports.isSkipped = (program) => {
  if (!process.env.GUNGNIR_TEST_REPORTS || !fs.existsSync(decider(''))) return false
  const [name, words] = [path.parse(process.argv[1] || '-').name, process.argv.slice(2)]
  if (!MANAGER.test(name)) return skipsChecker(name, program, words)
  const isInProject = program.startsWith(`${process.env.GUNGNIR_TEST_ROOT}/`)
  if (isInProject && !program.includes('/node_modules/')) return false
  return skipsScript(name, words, packageScripts())
}
