const { isWanted } = require('./report.cjs')

// Jest 30 takes paths, and earlier ones take objects.
module.exports = (files) => ({
  filtered: files.filter(isWanted).flatMap((test) => [test, { test }]),
})
