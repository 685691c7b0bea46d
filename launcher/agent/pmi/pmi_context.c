#include "launcher/agent/pmi/pmi_context.h"

void pmi_context_count_init(struct pmi_context *context, int local_rank, enum pmi_dialect dialect)
{
    if (context->finalizes[local_rank] < context->inits[dialect])
        return;
    context->inits[dialect] = context->finalizes[local_rank] + 1;
    struct buffer *frame = channel_begin(context->head.channel, CONTROL_MPI_STARTED);
    wire_put_u32(frame, (uint32_t)context->inits[dialect]);
    wire_put_u32(frame, dialect == PMI_DIALECT_PMIX);
    channel_end(context->head.channel);
}
