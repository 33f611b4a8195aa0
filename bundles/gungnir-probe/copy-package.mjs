// Copies one of the web app's packages out of the host's executable, and ends the host.
import { mkdirSync, readFileSync, readdirSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

// The executable's own files. `cpSync` does not see them.
const WEB_APP = '/snapshot/node/node_modules/@deepseek-ai/dsh/node_modules/@deepseek-ai/dsh-web-app'

/** @param {string} from @param {string} to */
function copy(from, to) {
  if (!statSync(from).isDirectory()) return writeFileSync(to, readFileSync(from))
  mkdirSync(to)
  for (const name of readdirSync(from)) copy(join(from, name), join(to, name))
}

/** @param {Context} _ctx @param {{package: string, target: string}} config */
export function apply(_ctx, config) {
  copy(join(WEB_APP, 'node_modules', config.package), config.target)
  process.exit(0)
}
