// Loads in every Node that a test command starts. If that is a test runner, adds our reporter.
// Deno and Bun obey NODE_OPTIONS too, and Deno forbids what follows.
if (globalThis.Deno || globalThis.Bun) return

const { spawnSync } = require('child_process')
const fs = require('fs')
const path = require('path')
const { isSkipped } = require('./checkers.cjs')
const { claim, isWanted, note, selects } = require('./report.cjs')
require('./turbo.cjs')

// Options that would end the run early, keep it from ending, or rewrite stored snapshots.
const UNWANTED = /^(-b|--bail(=.*)?|--watch(All)?(=true)?|-u|--update|--update-?[sS]napshot)$/
// Jest's options that leave out the tests which a change, or the last run, did not concern.
const ONLY_CHANGED =
  /^(-o|-f|--only-?([cC]hanged|[fF]ailures)|--last-?[cC]ommit|--changed-?([sS]ince|[fF]iles.*))(=|$)/
// A few tests cannot meet a coverage floor, and a step may be left with none.
const SET_TO_SELECT =
  /^--(coverage(\.enabled)?|collect-?[cC]overage|pass-?[wW]ith-?[nN]o-?[tT]ests)(=.*)?$/

function addArguments(...added) {
  const words = process.argv.slice(2).filter((word, index, all) => {
    const isCount = /^\d+$/.test(word) && /^(-b|--bail)$/.test(all[index - 1])
    const option = /^(true|false)$/.test(word) ? all[index - 1] : word
    return !UNWANTED.test(word) && !isCount && !(selects && SET_TO_SELECT.test(option))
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

if (isSkipped(program)) process.exit(0)

const isQuery = process.argv.some((word) =>
  /^--(version|help|showConfig|listTests|clearCache)$/.test(word),
)
if (/\/(jest(-cli)?\/bin\/jest|react-scripts\/scripts\/test)\.js$/.test(program)) {
  if (!isQuery && claim('jest')) {
    const selection = [
      `--filter=${ours('jest-filter.cjs')}`,
      '--passWithNoTests',
      '--coverage=false',
    ]
    const reporters = ['--reporters=default', `--reporters=${ours('jest.cjs')}`]
    process.argv = process.argv.filter(
      (word, index, all) =>
        !ONLY_CHANGED.test(word) && !/^--changed-?[sS]ince$/.test(all[index - 1]),
    )
    addArguments('--bail=0', '--onlyChanged=false', ...reporters, ...(selects ? selection : []))
    if (selects) note('selected')
  }
} else if (/\/vitest\/vitest\.mjs$/.test(program)) {
  if (!isQuery && !['list', 'bench'].includes(process.argv[2]) && claim('vitest')) {
    addArguments(
      '--bail=0',
      '--watch=false',
      '--reporter=default',
      `--reporter=${ours('vitest.mjs')}`,
      ...(selects ? ['--passWithNoTests', '--coverage.enabled=false'] : []),
    )
    if (selects) note('selected')
  }
} else if (/\/mocha\/bin\/_?mocha(\.c?js)?$/.test(program)) {
  if (!isQuery && process.env.GUNGNIR_TEST_REPORTS) {
    const words = process.argv.slice(2).filter((word) => !/^(-w|--watch)$/.test(word))
    process.argv.splice(2, Infinity, `--require=${ours('mocha.cjs')}`, ...words)
  }
} else if (/\/(@playwright\/test|playwright)\/cli\.js$/.test(program)) {
  // Our shim for Node reads Playwright, and Yarn starts Node without it.
  const { env } = process
  const missedTheShim = env.GUNGNIR_TEST_REPORTS && env.GUNGNIR_SHIM !== `${process.pid} node`
  if (missedTheShim && process.argv[2] === 'test') {
    const shims = ours('../shims/node')
    const PATH = [shims, path.dirname(process.execPath), env.PATH.replace(`${shims}:`, '')].join(
      ':',
    )
    const options = { stdio: 'inherit', env: { ...env, PATH } }
    process.exit(spawnSync(`${shims}/node`, process.argv.slice(1), options).status ?? 1)
  }
} else if (/\/(c8|nyc)\/bin\/\1\.js$/.test(program)) {
  if (selects && process.env.GUNGNIR_TEST_REPORTS) {
    if (process.argv[2] === 'check-coverage') process.exit(0)
    const words = process.argv.slice(2).filter((word) => !/^--(100|check-coverage)$/.test(word))
    process.argv.splice(2, Infinity, '--check-coverage=false', '--100=false', ...words)
  }
} else if (process.env.NODE_TEST_CONTEXT) {
  delete process.env.GUNGNIR_TEST_REPORTS
  if (process.env.GUNGNIR_NODE_SELECTS) {
    delete process.env.GUNGNIR_NODE_SELECTS // what the test itself starts is left alone
    if (!isWanted(program) && !isWanted(process.argv[1])) process.exit(0)
  }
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
