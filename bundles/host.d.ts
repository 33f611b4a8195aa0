// The host ships no type declarations, so its own objects are opaque here.
type HostObject = any
type Context = any

declare module '@deepseek-ai/*'
declare module '@earendil-works/*'
declare module 'zod'

interface Settings {
  maxParallelToolCalls: { get(): number }
  agents: HostObject[]
  contract?: string
  sidecarTimeoutMs: number
}

/** What all the agents of one host process share. */
interface Loop {
  ctx: Context
  link: import('./gungnir-loop/sidecar/link.js').Link
  settings: Settings
  /** The parent of every agent's scope. It is unloaded only once they have all closed. */
  scopes: Context
  lifecycles: Set<import('./gungnir-loop/agents/lifecycle.js').Lifecycle>
  active(): boolean
}

/** What an agent keeps from turn to turn, in the host, so that a new sidecar loses nothing. */
interface Attachment {
  surface: import('./gungnir-loop/request/surface.js').Surface
  turn: number
  attempts: number
  revision: number
  mode: string | null
}
