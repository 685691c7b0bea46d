/* inquest.h - asks Kubernetes what became of a pod that was lost, since kubectl exec does not say.
 */
#pragma once

#include "launcher/head/outcome.h"

/* Only the first is asked about. What is found becomes a remark. */
void inquest_begin(const char *pod, struct outcome *outcome);
bool inquest_is_under_way(void);
