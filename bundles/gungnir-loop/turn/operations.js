// The vocabulary of a batch. `driver/host.py` is its other half and says what each word means.
import { useOutputField } from '../request/output-field.js'
import { Request, basisHolds, configBasis } from '../request/request.js'
import { Attempt } from '../request/stream.js'
import { noticeMessage } from '../request/surface.js'
import { Masks } from './masks.js'
import { Watch } from './watch.js'

/** @typedef {import('./turn.js').Turn} Turn */

export const HALT = Symbol('halt')
const ROUTER_INPUTS = [
  'hasActiveSpec',
  'hasCommittedAction',
  'claimRecordedThisRound',
  'machineVerifiableOutstanding',
]

const request = (/** @type {Turn} */ { step }) => /** @type {Request} */ (step.request)
const attempt = (/** @type {Turn} */ { step }) => /** @type {Attempt} */ (step.attempt)
const calls = (/** @type {Turn} */ { step }) =>
  /** @type {import('./calls.js').Calls} */ (step.calls)
const watch = (/** @type {Turn} */ turn) => /** @type {Watch} */ (turn.watch)

/** @type {Record<string, (turn: Turn) => boolean>} */
export const CONDITIONS = {
  rejected: ({ step }) => step.decision.kind === 'reject',
  noInput: ({ step }) => step.decision.messages.length === 0,
  inboxQuiet: ({ agent }) => agent.inbox.nextStep.length === 0,
  concluded: (turn) => turn.concluded,
  factsStale: (turn) => request(turn).factsAreStale,
  failed: (turn) => attempt(turn).failed,
  succeeded: (turn) => !attempt(turn).failed,
  callWaiting: (turn) => calls(turn)?.waiting > 0,
  callRunning: (turn) => calls(turn).running > 0,
  poolEmpty: (turn) => calls(turn).running === 0,
  poolShared: (turn) => calls(turn).shared,
  poolHasRoom: (turn) => calls(turn).hasRoom,
  nextIsParallel: (turn) => calls(turn).nextIsParallel,
}

/** @type {Record<string, (turn: Turn, args: any) => unknown>} */
export const OPERATIONS = {
  halt: () => HALT,
  test: (turn, { conditions }) =>
    conditions.every((/** @type {string} */ name) => CONDITIONS[name](turn)),

  claim: (turn) => turn.claim('next-step'),
  assemble: ({ step }) => step.assemble(),
  preStep: ({ step }) => step.preStep(),
  openStep: ({ step }) => step.begin(),
  closeStep({ step, signal }) {
    if (step.calls) signal.throwIfAborted()
    step.end()
    signal.throwIfAborted()
  },
  offerStop: ({ agent, number, signal }) =>
    agent.dispatch.serial('agent/turn-stopping', { turn: number, signal }),
  closeTurn(turn, ending) {
    turn.signal.throwIfAborted()
    turn.ending = ending
  },

  configBasis,
  haltUnlessBasis: (turn, { basis }) => (basisHolds(turn, basis) ? undefined : HALT),
  prepareRequest({ step }, { seed, override, mostTokens }) {
    step.request = new Request(step)
    return step.request.prepare(seed, override, mostTokens)
  },
  requestFacts: (turn) => request(turn).facts(),
  logPrompt: (turn, edit) => request(turn).logPrompt(edit),
  logInput: (turn, { index }) => request(turn).logInput(index),
  logContext: (turn) => request(turn).logContext(),
  logNotice: (turn, notice) => request(turn).logNotice(notice),
  logHeader: (turn, why) => request(turn).logHeader(why),
  logToolChange: (turn, change) => request(turn).logToolChange(change),
  logRoute: ({ agent }, { route }) => void agent.session.append('request/context', route),

  stream(turn, { stopMarkers, repetition }) {
    turn.step.attempt = new Attempt(turn.step, request(turn))
    return turn.step.attempt.stream(stopMarkers, repetition)
  },
  logAttempt: (turn) => attempt(turn).logAttempt(),
  logReply: (turn) => attempt(turn).logReply(),
  offerRetry: (turn, { withPolicy, code }) => attempt(turn).offerRetry(withPolicy, code),
  raiseFailure: (turn, { message }) => attempt(turn).raiseFailure(message),
  useOutputField: ({ loop }, { provider, field }) => useOutputField(loop.ctx, provider, field),
  reply: (turn) => attempt(turn).summary(),

  leadCall: (turn) => calls(turn).lead(),
  joinCall: (turn) => calls(turn).start(),
  awaitCall: (turn) => calls(turn).awaitOne(),
  callsWaiting: (turn) => calls(turn).waiting,

  async routerInputs({ loop, agent }) {
    const inputs = await loop.ctx.get('gungnirAdaptive')?.routerInputs(agent.id)
    return Object.fromEntries(ROUTER_INPUTS.map((name) => [name, Boolean(inputs?.[name])]))
  },
  currentMode: async ({ loop, agent }) =>
    loop.ctx.get('gungnirAdaptive')?.currentLoopMode(agent.id),

  watch(turn, { screened, answered, noise, masks }) {
    turn.watch ??= new Watch(turn)
    Object.assign(turn.watch, { screened, answered })
    turn.watch.noise = noise && new RegExp(noise, 'g')
    turn.watch.masks = masks && new Masks(masks)
  },
  finishedCalls: (turn) => ({ calls: watch(turn).takeCalls(), concluded: turn.concluded }),
  background: (turn) => watch(turn).background(),
  awaitBackground: (turn, { ms }) => watch(turn).awaitChange(ms),
  pause: (turn, { ms }) => watch(turn).pause(ms),
  inject: ({ agent }, notice) => agent.inject(noticeMessage(notice)),
}
