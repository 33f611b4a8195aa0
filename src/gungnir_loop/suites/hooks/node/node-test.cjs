const fs = require('fs')
const path = require('path')
const { fileURLToPath } = require('url')
const { add, claim, goesOn, isWanted, note, selects } = require('./report.cjs')

claim('node')
if (selects) note('selected')

module.exports = async function* (events) {
  const titles = []
  const printed = new Map()
  let total, hasFailed, missedFloor
  let uncounted = 0 // our tests less Node's, which counts a file without tests and no suite
  for await (const { type, data } of events) {
    const named = data.file || data.name || ''
    const file = named.startsWith('file:') ? fileURLToPath(named) : path.resolve(named)
    if (type === 'test:stderr') printed.set(file, (printed.get(file) || '') + data.message)
    if (type === 'test:start') titles.splice(data.nesting, Infinity, data.name)
    if (type === 'test:diagnostic' && !data.file) {
      if (/^tests \d+$/.test(data.message)) total = Number(data.message.slice('tests '.length))
      missedFloor ||= /^Error: .* coverage /.test(data.message)
    }
    if (type !== 'test:pass' && type !== 'test:fail') continue

    const { error, type: kind } = data.details || {}
    const cause = error?.cause?.stack || error?.message
    const isExcused = data.skip || data.todo || (data.expectFailure && type === 'test:pass')
    const outcome = isExcused ? 'skip' : type === 'test:pass' ? 'pass' : 'fail'
    hasFailed ||= outcome === 'fail'
    if (data.nesting === 0 && path.resolve(data.name) === file) {
      // A plain script is one test. A file that declares tests and ran none has shown nothing.
      const isScript = isWanted(file) && !fs.readFileSync(file, 'utf8').includes('node:test')
      if (outcome === 'fail' || isScript) add(file, [], outcome, printed.get(file) || cause)
      if (outcome === 'fail' || !isScript) uncounted -= 1
    } else if (
      kind !== 'suite' ||
      (outcome === 'fail' && error?.failureType !== 'subtestsFailed')
    ) {
      add(file, [...titles.slice(0, data.nesting), data.name], outcome, cause)
      if (kind === 'suite') uncounted += 1
    }
  }
  note('ended', total === undefined ? total : total + uncounted)
  if (goesOn && hasFailed && !missedFloor) {
    note('forgiven')
    process.on('exit', () => (process.exitCode = 0))
  }
  yield ''
}
