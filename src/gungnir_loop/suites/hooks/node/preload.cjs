// Loads in every Node that a test command starts. If that is a test runner, adds our reporter.
const fs = require('fs')
const path = require('path')
const { claim } = require('./report.cjs')

// Options that would end the run early, keep it from ending, or rewrite stored snapshots.
const UNWANTED = /^(-b|--bail(=.*)?|--watch(All)?(=true)?|-u|--update|--update-?[sS]napshot)$/

function addArguments(...added) {
  const words = process.argv.slice(2).filter((word, index, all) => {
    const isCount = /^\d+$/.test(word) && /^(-b|--bail)$/.test(all[index - 1])
    return !UNWANTED.test(word) && !isCount
  })
  words.splice(words.includes('--') ? words.indexOf('--') : words.length, 0, ...added)
  process.argv.splice(2, Infinity, ...words)
}

function programPath() {
  try {
    return fs.realpathSync(process.argv[1])
  } catch {
    return process.argv[1] || '' // Yarn runs programs from inside archives
  }
}

const program = programPath()
const ours = (name) => path.join(__dirname, name)
const isQuery = process.argv.some((word) =>
  /^--(version|showConfig|listTests|clearCache)$/.test(word),
)
if (/\/(jest(-cli)?\/bin\/jest|react-scripts\/scripts\/test)\.js$/.test(program)) {
  if (!isQuery && claim('jest')) {
    addArguments('--bail=0', '--reporters=default', `--reporters=${ours('jest.cjs')}`)
  }
} else if (/\/vitest\/vitest\.mjs$/.test(program)) {
  if (!isQuery && claim('vitest')) {
    addArguments(
      '--bail=0',
      '--watch=false',
      '--reporter=default',
      `--reporter=${ours('vitest.mjs')}`,
    )
  }
} else if (process.env.NODE_TEST_CONTEXT) {
  delete process.env.GUNGNIR_TEST_REPORTS
} else if (process.argv.includes('--test') && /\/tsx\//.test(program)) {
  // tsx starts Node by its full path, and hands on the options that it does not know.
  if (!process.argv.some((word) => word.startsWith('--test-reporter'))) {
    const reporters = [process.env.GUNGNIR_NODE_REPORTER, 'spec'].flatMap((reporter) => [
      `--test-reporter=${reporter}`,
      '--test-reporter-destination=stdout',
    ])
    process.argv.splice(process.argv.indexOf('--test'), 0, ...reporters)
  }
}
