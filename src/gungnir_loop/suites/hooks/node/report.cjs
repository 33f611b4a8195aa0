// Writes a runner's results, a JSON object a line.
const fs = require('fs')
const path = require('path')
const { stripVTControlCharacters = String } = require('util')
const request = JSON.parse(fs.readFileSync(path.join(__dirname, 'request.json'), 'utf8'))

const KEPT_MESSAGE_CHARS = 1500
const ONE_NOTE_BYTES = '{"id":"","outcome":"selected"}\n'.length
const REPORT = Symbol.for('gungnir.report') // a runner may load this file again, in its own way
const root = process.env.GUNGNIR_TEST_ROOT

/** Opens a report, unless an outer runner has. What tests start is not reported. */
exports.claim = (runner) => {
  const folder = process.env.GUNGNIR_TEST_REPORTS
  delete process.env.GUNGNIR_TEST_REPORTS
  const { env } = process
  const isTheirs = (entry) => !entry.startsWith(path.dirname(__dirname))
  env.PATH = (env.PATH || '').split(':').filter(isTheirs).join(':')
  env.NODE_OPTIONS = (env.NODE_OPTIONS || '').replace(env.GUNGNIR_NODE_OPTIONS, '').trim()
  if (!env.NODE_OPTIONS) delete env.NODE_OPTIONS
  if (!folder || !`${process.cwd()}/`.startsWith(`${root}/`)) return false
  const name = `${runner}.${process.pid}.${Math.random().toString(36).slice(2)}`
  process[REPORT] = fs.openSync(path.join(folder, name), 'a')
  // One that fails before its first test, as for want of any, may tell no reporter.
  process.on('exit', (status) => {
    const written = fs.fstatSync(process[REPORT]).size
    if (status !== 0 && written <= ONE_NOTE_BYTES) exports.note('ended', 0)
  })
  return true
}

exports.relative = (file) => path.relative(root, file)

const wantedFiles = new Set((request.only || []).map((id) => id.split(' > ')[0]))
exports.selects = request.only !== null
exports.repeated = request.repeated
exports.repeats = request.repeats
exports.goesOn = request.goes_on
exports.isWanted = (file) => !exports.selects || wantedFiles.has(exports.relative(file))

/** Reports `selected`, `forgiven`, or `ended` with the runner's own count. */
exports.note = (outcome, total) => {
  if (process[REPORT] === undefined) return
  fs.writeSync(process[REPORT], `${JSON.stringify({ id: '', outcome, total })}\n`)
}

/** Reports one test's outcome. With no titles it stands for the file itself. */
exports.add = (file, titles, outcome, message = '', fields = {}) => {
  if (process[REPORT] === undefined) return
  const id = [exports.relative(file), ...titles].join(' > ')
  const line = { id, outcome, file, ...fields }
  if (outcome === 'fail') {
    const lines = stripVTControlCharacters(String(message)).split('\n')
    const telling = lines.filter(
      (each) => each.trim() && !/^\s+at .*(node_modules|node:|<anonymous>\))/.test(each),
    )
    line.message = telling.join('\n').slice(0, KEPT_MESSAGE_CHARS)
    if (titles.length === 0) line.covers = `${id} > `
  }
  fs.writeSync(process[REPORT], `${JSON.stringify(line)}\n`)
}

exports.addSupport = (files) => {
  for (const file of new Set(files.flat())) {
    if (typeof file === 'string' && path.isAbsolute(file) && !file.includes('/node_modules/')) {
      exports.add(file, ['support'], 'support')
    }
  }
}
