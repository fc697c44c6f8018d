#include "control/claim.h"

#include "base/log.h"
#include "control/report.h"

/* A claim lapses if its rank's wait ends before the warning. */
#define CLAIM_LIFE (3 * SECOND)
#define ROOT_MEMORY (600 * SECOND)
#define GRANTED UINT64_MAX

static struct note best;
static int64_t heard_at;
static bool is_news;
static struct claim granted;
static int64_t granted_at;

static bool is_pending(void) {
  return best.kind && clock_now() - heard_at < CLAIM_LIFE;
}

static bool is_stale(const struct claim *claim) {
  if (claim->origin == granted.origin && claim->started_at == granted.started_at) return true;
  return granted_at && claim->root == granted.root && clock_now() - granted_at < ROOT_MEMORY;
}

static bool outweighs(const struct claim *one, const struct claim *other) {
  return one->weight != other->weight ? one->weight > other->weight : one->origin < other->origin;
}

void claim_hear(const struct monitor *monitor, struct note *claim) {
  if (is_stale(&claim->claim) || (is_pending() && !outweighs(&claim->claim, &best.claim))) return;
  if (!is_pending() || claim->claim.origin != best.claim.origin) heard_at = clock_now();
  best = *claim;
  if (best.claim.weight == GRANTED) {
    granted = best.claim;
    granted_at = clock_now();
    report_save(monitor, REPORT_WAIT, best.text);
  }
  is_news = true;
}

void claim_pass_on(void) {
  if (!is_news) return;
  is_news = false;
  enum urgency urgency = best.claim.weight == GRANTED ? URGENCY_GRANT : URGENCY_WARNING;
  EACH_MONITOR(monitor) {
    EACH_NEIGHBOUR(each, monitor) note_ask(&each->line, &best, urgency);
  }
}

bool claim_was_granted_since(int64_t time) {
  return granted_at > time;
}

void claim_redeem(const struct monitor *monitor, uint64_t origin) {
  if (!is_pending() || best.claim.origin != origin || best.claim.weight == GRANTED) return;
  if (clock_now() - heard_at < CLAIM_LEAD) return;
  log_warn("%s\n  `lockstep status` shows all ranks.", best.text);
  struct note note = best;
  note.claim.weight = GRANTED;
  claim_hear(monitor, &note);
}
