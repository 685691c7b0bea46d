#include "launcher/agent/pmi/pmi_context.h"

#include "launcher/control/notify.h"

void pmi_context_count_init(struct pmi_context *context, int local_rank, enum pmi_dialect dialect)
{
    bool are_all_in = false;
    if (context->is_unfinished[local_rank])
        notify_ending(context->head.channel, context->launch->ranks[local_rank].rank,
                      ENDING_UNFINISHED_PROGRAM, 0);
    else if (!context->finalizes[local_rank] && *context->launch->parent_job &&
             ++context->started == context->launch->rank_count)
        are_all_in = true;
    context->is_unfinished[local_rank] = true;
    if (context->finalizes[local_rank] >= context->inits[dialect]) {
        context->inits[dialect] = context->finalizes[local_rank] + 1;
        struct buffer *frame = channel_begin(context->head.channel, CONTROL_MPI_STARTED);
        wire_put_u32(frame, (uint32_t)context->inits[dialect]);
        wire_put_u32(frame, dialect == PMI_DIALECT_PMIX);
        channel_end(context->head.channel);
    }
    if (are_all_in)
        channel_send(context->head.channel, CONTROL_ALL_STARTED, NULL, 0);
}

void pmi_context_count_finalize(struct pmi_context *context, int local_rank)
{
    context->finalizes[local_rank]++;
    context->is_unfinished[local_rank] = false;
}
