// Every view, in the order of the tabs. A key starts on the first that it is allowed.

import approvals from "./views/approvals.js";
import audit from "./views/audit.js";
import changes from "./views/changes.js";
import command from "./views/command.js";
import commands from "./views/commands.js";
import images from "./views/images.js";
import scope from "./views/scope.js";
import scopes from "./views/scopes.js";
import secrets from "./views/secrets.js";
import templates from "./views/templates.js";
import tenants from "./views/tenants.js";
import usage from "./views/usage.js";
import { deliveries, webhooks } from "./views/webhooks.js";
import workers from "./views/workers.js";

export const views = [approvals, scopes, scope, changes, commands, command, templates, secrets, usage, webhooks, deliveries, audit, workers, tenants, images];
