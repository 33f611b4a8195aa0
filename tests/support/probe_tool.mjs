// `probe` is exclusive and `parallel_probe` is parallel-safe. Their arguments:
//   mark          a word to add to marks.txt on starting
//   hang          run until cancelled
//   meet          run until this many calls with `meet` run at once
//   text, times   the result
import { once } from 'node:events'
import { appendFileSync } from 'node:fs'

export const name = 'probe-tool'
export const inject = ['tools']

const leaveMark = (mark) => appendFileSync('marks.txt', `${mark}\n`)

export function apply(ctx, { marking }) {
  ctx.on('session/event', (_session, { type }) => void (marking.includes(type) && leaveMark(type)))
  const meeting = []
  async function execute({ mark, hang, meet, text = 'ok', times = 1 }, { signal }) {
    if (mark) leaveMark(mark)
    if (hang && !signal.aborted) await once(signal, 'abort')
    if (meet) {
      await new Promise((resolve) => {
        signal.addEventListener('abort', resolve)
        if (meeting.push(resolve) === meet) for (const leave of meeting.splice(0)) leave()
      })
    }
    return text.repeat(times)
  }
  const tool = {
    description: 'Does what its arguments say.',
    parameters: { type: 'object', properties: {} },
    output: { schema: { type: 'string' }, render: (_arguments, text) => [{ type: 'text', text }] },
    execute,
  }
  ctx.tools.register({ ...tool, name: 'probe' })
  ctx.tools.register({ ...tool, name: 'parallel_probe', isConcurrencySafe: () => true })
}
