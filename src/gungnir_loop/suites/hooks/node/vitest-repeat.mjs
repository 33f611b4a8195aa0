// A set-up file that has Vitest run the wanted tests several times.
// Our reporter sees whether it did. If not, they are repeated in runs of their own.
import { createRequire } from 'node:module'
import { beforeAll } from 'vitest'

const { relative, repeated, repeats } = createRequire(import.meta.url)('./report.cjs')

function repeatWanted(task, id) {
  if (repeated.includes(id) && !task.tasks) task.repeats = repeats - 1
  for (const child of task.tasks || []) repeatWanted(child, `${id} > ${child.name}`)
}

beforeAll(() => {
  const file = globalThis.__vitest_worker__?.current
  if (file?.filepath) repeatWanted(file, relative(file.filepath))
})
