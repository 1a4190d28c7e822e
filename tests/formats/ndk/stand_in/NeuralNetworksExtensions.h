/* The platform's calls for extensions. */
#pragma once
#include <android/NeuralNetworks.h>

#ifdef __cplusplus
extern "C" {
#endif
int ANeuralNetworksModel_getExtensionOperandType(ANeuralNetworksModel *, const char *, uint16_t, int32_t *);
int ANeuralNetworksModel_getExtensionOperationType(ANeuralNetworksModel *, const char *, uint16_t, int32_t *);
int ANeuralNetworksModel_setOperandExtensionData(ANeuralNetworksModel *, int32_t, const void *, size_t);
#ifdef __cplusplus
}
#endif
