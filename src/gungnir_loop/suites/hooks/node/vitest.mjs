import fs from 'node:fs'
import { createRequire } from 'node:module'

const { add, addSupport, relative } = createRequire(import.meta.url)('./report.cjs')

export default class {
  onInit(vitest) {
    this.vitest = vitest
  }

  // Up to Vitest 3.
  onFinished() {
    this.onTestRunEnd()
  }

  onTestRunEnd() {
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
  }
}

function report(task, file, titles, holdsCode) {
  const { state, errors = [] } = task.result || {}
  const message = errors.map((error) => `${error.message}\n${error.diff || ''}`).join('\n')
  const embedded = holdsCode ? { embedded: `${relative(file)} > ${task.name}` } : {}
  if (task.tasks) {
    const covers = `${[relative(file), ...titles].join(' > ')} > `
    if (errors.length > 0) add(file, titles, 'fail', message, { covers, ...embedded })
    // After a failing hook its tests are marked as skipped, though nobody chose to skip them.
    const ran = task.tasks.filter((child) => errors.length === 0 || child.result?.state !== 'skip')
    for (const child of ran) report(child, file, [...titles, child.name], holdsCode)
  } else {
    const outcome = state === 'fail' ? 'fail' : state === 'pass' && !task.fails ? 'pass' : 'skip'
    add(file, titles, outcome, message, embedded)
  }
}
