// Mocha loads this through `--require`. It takes one reporter alone, so we listen to its runner.
const fs = require('fs')
const { createRequire } = require('module')
const { add, claim, goesOn, isWanted, note, relative, selects } = require('./report.cjs')

const reported = new Set()
let failures = 0
let unloaded = 0

if (claim('mocha')) {
  const exported = createRequire(fs.realpathSync(process.argv[1]))('mocha')
  const Mocha = exported.default || exported
  Mocha.Suite.prototype.bail = function (...given) {
    return given.length > 0 && this
  }
  loadEachFileAlone(Mocha.prototype)
  reportRuns(Mocha.prototype)
}

/** Loads files one by one, or one that fails would keep every other from running. */
function loadEachFileAlone(mocha) {
  const load = mocha.loadFilesAsync
  if (!load) return
  mocha.loadFilesAsync = async function (...options) {
    const { files } = this
    for (const file of files) {
      this.files = [file]
      await load.apply(this, options).catch((error) => {
        console.error(error)
        add(file, [], 'fail', error?.stack || error)
        unloaded += 1
        this.ui(this.options.ui) // or the next file would go on inside this one's open `describe`
      })
    }
    this.files = files
  }
}

function reportRuns(mocha) {
  const { run } = mocha
  mocha.run = function (done) {
    // Every file is loaded, since any of them may hold hooks for all.
    const { grep, invert } = this.options
    const isAskedFor = (test) => !grep || grep.test(test.fullTitle()) !== Boolean(invert)
    const tests = wantedTests(this.suite).filter(isAskedFor)
    for (const test of tests) add(test.file, test.titlePath(), 'collected')
    const hasOnly = this.suite.hasOnly?.()
    if (selects) note('selected')
    const runner = run.call(this, (status) => {
      const passedOver = tests.filter((test) => hasOnly && !reported.has(nameOf(test)))
      for (const test of passedOver) addTest(test, 'skip')
      const { passes, pending, failures: failed } = runner.stats
      note('ended', passes + pending + failed - notTests + passedOver.length)
      const hasFailed = failures + unloaded > 0
      if (goesOn && hasFailed) note('forgiven')
      done?.((hasFailed ? goesOn : selects) ? 0 : status + unloaded)
    })
    let notTests = 0
    runner.on('pass', (test) => addTest(test, 'pass'))
    runner.on('pending', (test) => addTest(test, 'skip'))
    runner.on('fail', (test, error) => {
      failures += 1
      const message = error?.stack || error?.message
      if (test.type === 'test' && test.file) return addTest(test, 'fail', message)
      // A hook, which stands for the tests that it keeps from running.
      notTests += 1
      const file = test.file || test.parent?.file || process.cwd()
      const titles = test.titlePath().slice(0, -1).filter(Boolean)
      const covers = [relative(file), ...titles, ''].join(' > ')
      add(file, titles, 'fail', `${test.title}: ${message}`, { covers })
    })
    return runner
  }
}

/** Returns the wanted tests, and takes the others out of the suite. */
function wantedTests(suite) {
  suite.tests = suite.tests.filter((test) => !test.file || isWanted(test.file))
  return [...suite.tests.filter((test) => test.file), ...suite.suites.flatMap(wantedTests)]
}

function nameOf(test) {
  return `${test.file} ${test.fullTitle()}`
}

function addTest(test, outcome, message) {
  reported.add(nameOf(test))
  add(test.file || process.cwd(), test.titlePath(), outcome, message)
}
