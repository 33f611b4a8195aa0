import fs from 'node:fs'
import { createRequire } from 'node:module'

const { add, addSupport, goesOn, isWanted, note, relative, selects } = createRequire(
  import.meta.url,
)('./report.cjs')

let notRun = 0

export default class {
  onInit(vitest) {
    this.vitest = vitest
    vitest.config.changed = false // A test that is left out would be taken for a new one.
    for (const project of selects ? vitest.projects || [] : []) keepWantedFiles(project)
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
      addSupport([config.setupFiles, config.globalSetup])
    }
    const files = this.vitest.state.getFiles()
    const project = (file) => file.projectName || ''
    for (const file of files.sort((a, b) => project(a).localeCompare(project(b)))) {
      const holdsCode = fs.readFileSync(file.filepath, 'utf8').includes('import.meta.vitest')
      report(file, file.filepath, [], holdsCode)
    }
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
    return { ...found, testFiles: found.testFiles.filter(isWanted) }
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
    const outcome = state === 'fail' ? 'fail' : state === 'pass' && !task.fails ? 'pass' : 'skip'
    add(file, titles, outcome, message, embedded)
  }
}
