const { add, addSupport } = require('./report.cjs')

const OUTCOMES = { passed: 'pass', failed: 'fail' }

module.exports = class {
  constructor(config) {
    addSupport([config.globalSetup, config.globalTeardown])
  }

  onTestResult(_, { testFilePath, testResults, testExecError, failureMessage }) {
    for (const test of testResults) {
      const outcome = test.failing && test.status === 'passed' ? 'skip' : OUTCOMES[test.status]
      const titles = [...test.ancestorTitles, test.title]
      add(testFilePath, titles, outcome || 'skip', test.failureMessages.join('\n'))
    }
    if (testExecError) add(testFilePath, [], 'fail', failureMessage || testExecError.message)
  }

  onRunComplete(contexts) {
    for (const { config } of contexts) {
      addSupport([config.setupFiles, config.setupFilesAfterEnv, config.testEnvironment])
    }
  }
}
