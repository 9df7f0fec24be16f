// Every view, in the order of the tabs. A key starts on the first that it is allowed.

import approvals from "./view-approvals.js";
import audit from "./view-audit.js";
import changes from "./view-changes.js";
import command from "./view-command.js";
import commands from "./view-commands.js";
import images from "./view-images.js";
import scope from "./view-scope.js";
import scopes from "./view-scopes.js";
import tenants from "./view-tenants.js";
import workers from "./view-workers.js";

export const views = [approvals, scopes, scope, changes, commands, command, audit, workers, tenants, images];
