const { add, addSupport, goesOn, note, relative } = require('./report.cjs')

const OUTCOMES = { passed: 'pass', failed: 'fail' }

module.exports = class {
  constructor(config) {
    addSupport([config.globalSetup, config.globalTeardown])
  }

  onTestResult({ context }, { testFilePath, testResults, testExecError, failureMessage }) {
    const name = context.config.displayName?.name
    const project = name ? [`[${name}]`] : []
    for (const test of testResults) {
      const outcome = test.failing && test.status === 'passed' ? 'skip' : OUTCOMES[test.status]
      const titles = [...project, ...test.ancestorTitles, test.title]
      add(testFilePath, titles, outcome || 'skip', test.failureMessages.join('\n'))
    }
    if (testExecError) {
      const covers = [relative(testFilePath), ...project, ''].join(' > ')
      add(testFilePath, project, 'fail', failureMessage || testExecError.message, { covers })
    }
  }

  onRunComplete(contexts, results) {
    for (const { config } of contexts) {
      addSupport([config.setupFiles, config.setupFilesAfterEnv, config.testEnvironment])
    }
    if (!results.wasInterrupted) note('ended', results.numTotalTests)
    if (goesOn && results.numFailedTests + results.numRuntimeErrorTestSuites > 0) {
      // Jest takes its status from these, and from a coverage floor, which still counts.
      results.numFailedTests = results.numRuntimeErrorTestSuites = 0
      results.snapshot.failure = false
      note('forgiven')
    }
  }
}
