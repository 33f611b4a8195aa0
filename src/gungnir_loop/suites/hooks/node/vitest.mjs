import fs from 'node:fs'
import { createRequire } from 'node:module'
import { fileURLToPath } from 'node:url'

const require = createRequire(import.meta.url)
const { add, addSupport, goesOn, isWanted, note, relative } = require('./report.cjs')
const { repeated, repeats, selects } = require('./report.cjs')
const REPEATER = fileURLToPath(new URL('vitest-repeat.mjs', import.meta.url))

const notYetRepeated = new Set(repeated)
let notRun = 0

export default class {
  onInit(vitest) {
    this.vitest = vitest
    vitest.config.changed = false // A test that is left out would be taken for a new one.
    for (const project of selects ? vitest.projects || [] : []) keepWantedFiles(project)
    for (const { config } of repeated.length > 0 ? vitest.projects || [] : []) {
      if (!config.browser?.enabled) config.setupFiles = [...config.setupFiles, REPEATER]
    }
    // With no test file, Vitest 2 and earlier tell no reporter of their end.
    process.on('exit', () => this.hasEnded || vitest.state.getFiles().length || note('ended', 0))
  }

  // Up to Vitest 3.
  onFinished() {
    this.onTestRunEnd()
  }

  onTestRunEnd(modules) {
    if (this.hasEnded) return
    this.hasEnded = true
    for (const { config } of [this.vitest, ...(this.vitest.projects || [])]) {
      addSupport([config.setupFiles.filter((file) => file !== REPEATER), config.globalSetup])
    }
    const files = this.vitest.state.getFiles()
    const project = (file) => file.projectName || ''
    for (const file of files.sort((a, b) => project(a).localeCompare(project(b)))) {
      const holdsCode = fs.readFileSync(file.filepath, 'utf8').includes('import.meta.vitest')
      report(file, file.filepath, [], holdsCode)
    }
    if (repeated.length > 0 && notYetRepeated.size === 0) note('repeated')
    const counted = modules?.flatMap((module) => [...module.children.allTests()]).length
    note('ended', files.length === 0 ? 0 : counted && counted - notRun)
    const hasFailed = files.some((file) => file.result?.state === 'fail')
    if (goesOn && hasFailed && this.vitest.state.getUnhandledErrors().length === 0) {
      process.exitCode = 0
      note('forgiven')
    }
  }
}

function keepWantedFiles(project) {
  const glob = project.globTestFiles?.bind(project)
  project.globTestFiles = async (...filters) => {
    const found = await glob(...filters)
    if (Array.isArray(found)) return found.filter(isWanted) // Vitest 1
    const isChecked = (file) => process.env.GUNGNIR_CHECKS_TYPES || isWanted(file)
    const typecheckTestFiles = found.typecheckTestFiles?.filter(isChecked)
    return { ...found, testFiles: found.testFiles.filter(isWanted), typecheckTestFiles }
  }
}

function report(task, file, titles, holdsCode, hookFailed = false) {
  const { state, errors = [] } = task.result || {}
  const message = errors.map((error) => `${error.message}\n${error.diff || ''}`).join('\n')
  const embedded = holdsCode ? { embedded: `${relative(file)} > ${task.name}` } : {}
  if (task.tasks) {
    const covers = `${[relative(file), ...titles].join(' > ')} > `
    if (errors.length > 0) add(file, titles, 'fail', message, { covers, ...embedded })
    for (const child of task.tasks) {
      report(child, file, [...titles, child.name], holdsCode, hookFailed || errors.length > 0)
    }
  } else if (hookFailed && state !== 'pass' && state !== 'fail') {
    // After a failing hook its tests are marked as skipped, though nobody chose to skip them.
    notRun += 1
    add(file, titles, 'collected')
  } else {
    const isRepeated = task.result?.repeatCount >= repeats - 1
    if (isRepeated) notYetRepeated.delete([relative(file), ...titles].join(' > '))
    // A later repeat that passes may overwrite the state, but the error stays.
    const hasFailed = state === 'fail' || (repeated.length > 0 && isRepeated && errors.length > 0)
    const outcome = hasFailed ? 'fail' : state === 'pass' && !task.fails ? 'pass' : 'skip'
    add(file, titles, outcome, message, embedded)
  }
}
