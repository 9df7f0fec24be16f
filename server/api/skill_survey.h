/* Measures, one at a time, the skills whose unpacked size the database does not know. An upgrade brings such
 * skills, and SQL cannot read a tar. */
#pragma once

void skill_survey_open(void);
/* Call it before offload_close. */
void skill_survey_close(void);
