// The parts of the admin API's replies that the panel reads. /api/v1/openapi.json has them whole.

type Child = Node | string | number | false | null | undefined | Child[];

interface Definition {
  name: string;
  kind: "command" | "image" | "remote";
  command?: string[];
  image?: string;
  url?: string;
  teams?: string[];
  pinTools?: boolean;
  toolPolicy?: { allow?: string[]; deny?: string[]; rename?: Record<string, string> };
  [setting: string]: any;
}

interface Server {
  id: string;
  name: string;
  prefix: string;
  status: string;
  error?: string;
  url: string;
  sseUrl: string;
  file?: string;
  fileError?: string;
  missingSecrets: string[];
  operation?: string;
  operationError?: string;
  tools?: number;
  logPosition: number;
  install?: { runtime: string; confinement: string; versions: [string, string][]; notes: string[] };
  previousInstall?: object;
  definition: Definition;
}

interface Proposal {
  definition: Definition;
  needs: string[];
}

interface Preview {
  servers: Proposal[];
  problems: string[];
  warnings: string[];
}

interface Login {
  state: "not-authorized" | "pending" | "authorized" | "expired" | "error";
  url?: string;
  error?: string;
}

interface Schema {
  type?: string;
  description?: string;
  enum?: unknown[];
  default?: unknown;
  properties?: Record<string, Schema>;
  required?: string[];
}

interface Tool {
  name: string;
  description?: string;
  inputSchema?: Schema;
}

interface ToolResult {
  content?: { type: string; text?: string; mimeType?: string; data?: string }[];
  isError?: boolean;
}

interface HeldTool {
  name: string;
  fingerprint: string;
  isNew: boolean;
  differences: { path: string; before?: string; after?: string }[];
}

interface AuditEntry {
  time: string;
  caller: string;
  callerName?: string;
  team?: string;
  server?: string;
  method: string;
  tool?: string;
  subject?: string;
  outcome: string;
  durationMs: number;
}

interface Activity {
  recent: AuditEntry[];
  minutes: { calls: number; errors: number }[];
}

interface Team {
  name: string;
  activeKeys: number;
}

interface Key {
  id: string;
  name?: string;
  team: string;
  state: string;
  expiresAt?: string;
  rateLimit?: string;
  scope: { servers?: string[] };
}

interface Secret {
  name: string;
  isSet: boolean;
  usedBy: string[];
  team?: string;
  caller?: string;
}

interface PluginListing {
  name: string;
  version?: string;
  kind?: string;
  description: string;
  source: string;
  status: string;
  error?: string;
}

interface Host {
  version: string;
  listen: string;
  publicUrl?: string;
  baseUrl: string;
  runtime: string;
  allowAnonymous: boolean;
  pluginFolder: string;
  clients: string[];
}

interface JSON {
  rawJSON?(text: string): unknown;
}
