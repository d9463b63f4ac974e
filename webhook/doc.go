// Package webhook is the admission server. It feeds a scheduling.Ledger from watches and answers
// from memory. It also serves the jobs' stored results as metrics. It writes nothing to the API
// server but Events about policies, and never rejects an object.
package webhook
